from crowd_models.cli import main

raise SystemExit(main())
