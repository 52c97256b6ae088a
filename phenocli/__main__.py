from phenocli.cli.app import main

raise SystemExit(main())
