package mco

import "testing"

func TestACommandLineDeclaresOnlyItsOwnCommand(t *testing.T) {
	for _, cmd := range Tree().Commands() {
		if cmd.Hidden || cmd.Name() == "completion" {
			continue
		}
		var declared []string
		for _, other := range newRootCommand(&app{}, cmd.Name()).Commands() {
			if !other.Hidden {
				declared = append(declared, other.Name())
			}
		}
		if len(declared) != 1 || declared[0] != cmd.Name() {
			t.Errorf("mco %s declares %v", cmd.Name(), declared)
		}
	}
}
