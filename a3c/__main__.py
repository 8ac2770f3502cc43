from a3c.cli.main import main

main()
