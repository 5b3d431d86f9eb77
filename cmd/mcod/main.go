// Command mcod is Muster's node daemon, its broker and its lab.
package main

import "example.org/muster/daemon"

func main() { daemon.Main(daemon.Options{}) }
