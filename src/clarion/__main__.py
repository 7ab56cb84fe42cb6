from clarion._cli.app import main

main()
