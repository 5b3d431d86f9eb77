// Mco runs actions on a Muster fleet.
package main

import (
	"os"

	"example.org/muster/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
