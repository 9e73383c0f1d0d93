"""One typed settings object a command. Nothing heavy is imported, so --help is instant."""
