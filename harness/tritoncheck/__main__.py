from tritoncheck.cli import main

main(prog_name="tritoncheck")
