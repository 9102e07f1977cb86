from corefit.cli import main

main()
