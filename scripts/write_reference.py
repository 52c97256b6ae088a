"""Print the command reference, from the app's own commands and flags.

Usage: python scripts/write_reference.py > docs/reference.md
"""

from collections import Counter

from phenocli.cli.app import COMMANDS, COMMANDS_BY_JOB


def table(rows):
    cells = ((flag.replace("|", "\\|"), text.replace("|", "\\|")) for flag, text in rows)
    return ["| | |", "|---|---|", *(f"| `{flag}` | {text} |" for flag, text in cells), ""]


def reference():
    flags = {name: [one.help_row for one in command.declared] for name, command in COMMANDS.items()}
    uses = Counter(row for rows in flags.values() for row in rows)
    shared = [row for row, count in uses.items() if count > 3 and row[0].startswith("--")]
    lines = ["# Command reference", "", "`make generated` writes this page from the app.", ""]
    lines += ["## Shared options", "", *table(shared)]
    for job, commands in COMMANDS_BY_JOB.items():
        lines += [f"## {job}", ""]
        for command in commands:
            name, summary, example = command.name, command.summary, command.example
            lines += [f"### {name}", "", summary, "", "```sh", example, "```", ""]
            lines += table(row for row in flags[name] if row not in shared)
            also = ", ".join(f"`{row[0].split()[0]}`" for row in flags[name] if row in shared)
            lines += [f"Shared: {also}.", ""]
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference(), end="")
