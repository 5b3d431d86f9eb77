// Mco runs actions on a Muster fleet.
package main

import (
	"os"

	"example.org/muster/internal/mco"
)

func main() { os.Exit(mco.Main(os.Args[1:])) }
