from bathyrestore.cli.main import main

main()
