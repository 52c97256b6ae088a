from phenocli.cli.launch import launch

raise SystemExit(launch())
