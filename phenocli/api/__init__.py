"""The public functions, one for each command. `phenocli` exports them as they are first used."""
