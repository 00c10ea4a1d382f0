from guzzle_magic.frontends.cli import main

raise SystemExit(main())
