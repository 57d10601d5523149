from sequoia_proc.cli import main

main(prog_name="sequoia-proc")
