from kerasgx.cli import main

main()
