from classify.cli import main

main(prog_name="classify")
