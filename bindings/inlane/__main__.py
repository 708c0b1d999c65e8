from inlane.cli import main

main(prog_name="inlane")
