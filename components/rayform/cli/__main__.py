from rayform.cli import main

main(prog_name="rayform")
