package console

import (
	"slices"
	"strconv"

	"example.org/muster/client"
	"example.org/muster/internal/mco/console/runner"
)

// mostTiles is the most targets that the map shows by name.
const mostTiles = 48

// A jobMap shows every target's state.
type jobMap struct {
	// Counts has the states that some target has.
	Counts []jobCount
	// Tiles has the targets of a small job.
	Tiles []jobTile
	// Cells has a letter for each target of a large job, from "a" in the order of States. It is a
	// capital if the page's filter leaves the target out.
	Cells  string
	States []client.Outcome
}

// A jobCount is the number of targets in a state, and its part of the progress bar, in percent.
type jobCount struct {
	State    client.Outcome
	N        int
	X, Width string
}

type jobTile struct {
	runner.Target
	IsLeftOut bool
}

func newJobMap(s *runner.Snapshot, selected []runner.Target) jobMap {
	m := jobMap{States: runner.States()}
	all := s.Select(runner.Query{})
	percent := func(n int) string { return strconv.FormatFloat(100*float64(n)/float64(len(all)), 'f', 3, 64) + "%" }
	before := 0
	// The bar fills from the left, so ok comes first.
	last := len(m.States) - 1
	for _, state := range slices.Concat(m.States[last:], m.States[:last]) {
		if n := s.Counts[state]; n > 0 {
			m.Counts = append(m.Counts, jobCount{state, n, percent(before), percent(n)})
			before += n
		}
	}
	isSelected := make([]bool, len(all))
	for _, t := range selected {
		isSelected[t.Index] = true
	}
	if len(all) <= mostTiles {
		for i, t := range all {
			m.Tiles = append(m.Tiles, jobTile{t, !isSelected[i]})
		}
		return m
	}
	cells := make([]byte, len(all))
	for i, t := range all {
		first := byte('A')
		if isSelected[i] {
			first = 'a'
		}
		cells[i] = first + byte(max(0, slices.Index(m.States, t.State)))
	}
	m.Cells = string(cells)
	return m
}
