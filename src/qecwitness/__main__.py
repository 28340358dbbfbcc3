from qecwitness.cli.main import main

main()
