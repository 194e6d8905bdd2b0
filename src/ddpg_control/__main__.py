from ddpg_control.cli.main import main

main()
