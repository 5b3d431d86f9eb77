// Manpages writes a manual page for each command of mco and mcod into the
// directory that its argument names.
package main

import (
	"log"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"example.org/muster/internal/base/version"
	"example.org/muster/internal/mco"
	"example.org/muster/internal/mcod"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: manpages DIR")
	}
	for _, root := range []*cobra.Command{mco.Tree(), mcod.Tree()} {
		root.DisableAutoGenTag = true
		keepLiteral(root, map[*pflag.Flag]bool{})
		header := &doc.GenManHeader{Section: "1", Source: "Muster " + version.Release, Manual: "Muster Manual"}
		if err := doc.GenManTree(root, header, os.Args[1]); err != nil {
			log.Fatal(err)
		}
	}
}

// keepLiteral escapes the help, which is plain text, since cobra reads it as Markdown.
func keepLiteral(cmd *cobra.Command, done map[*pflag.Flag]bool) {
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "<", `\<`, "[", `\[`).Replace
	cmd.Short, cmd.Long = escape(cmd.Short), escape(cmd.Long)
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if !done[f] {
			done[f], f.Usage = true, escape(f.Usage)
		}
	})
	for _, child := range cmd.Commands() {
		keepLiteral(child, done)
	}
}
