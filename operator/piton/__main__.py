from piton.cli.main import main

main(prog_name="piton")
