// Package searchtext reads a search of past calls from what a person types, as flags or in the console.
package searchtext

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/config"
)

// Add adds to a search the text of one term: node, caller, action, outcome, since, until or search.
// The caller then checks the whole with [client.Search.Validate].
func Add(s *client.Search, term, text string, now time.Time) (err error) {
	switch term {
	case "node":
		return appendItems(&s.Nodes, text)
	case "caller":
		return appendItems(&s.Callers, text)
	case "action":
		return appendItems(&s.Actions, text)
	case "outcome":
		return appendItems(&s.Outcomes, strings.ToLower(text))
	case "since":
		s.Since, _, err = parsePeriod(text, now)
	case "until":
		_, s.Until, err = parsePeriod(text, now)
	case "search":
		if strings.TrimSpace(text) == "" {
			return errors.New("it is empty")
		}
		s.Text = strings.TrimSpace(s.Text + " " + text)
	default:
		return fmt.Errorf("a search has no term %q", term)
	}
	return err
}

// appendItems adds the items between commas. It refuses an empty one, so that an
// unset shell variable does not widen a search.
func appendItems[T ~string](items *[]T, text string) error {
	for item := range strings.SplitSeq(text, ",") {
		item = strings.Join(strings.Fields(item), " ")
		if item == "" {
			return errors.New("it has an empty name")
		}
		*items = append(*items, T(item))
	}
	return nil
}

// parsePeriod returns the start and the end of the period that a date, a time or an age names. A
// date is a day, a time is a minute or a second, and an age is an instant. The zone of now applies
// unless the text has one.
func parsePeriod(text string, now time.Time) (start, end time.Time, err error) {
	text = strings.ToUpper(strings.Join(strings.Fields(text), " "))
	if day, ok := parseDay(text, now); ok {
		return day, day.AddDate(0, 0, 1), nil
	}
	clock := strings.Replace(text, " ", "T", 1)
	if !strings.Contains(clock, "T") {
		clock = now.Format(time.DateOnly) + "T" + clock
	}
	for layout, length := range map[string]time.Duration{
		"2006-01-02T15:04": time.Minute, "2006-01-02T15:04Z07:00": time.Minute,
		"2006-01-02T15:04:05": time.Second, time.RFC3339: time.Second,
	} {
		start, err = time.ParseInLocation(layout, clock, now.Location())
		if err == nil && start.Nanosecond() != 0 {
			length = time.Millisecond
		}
		if err == nil {
			return start, start.Add(length), nil
		}
	}
	// A number alone could be a year, a date or seconds, so an age needs its unit.
	age, err := config.ParseDuration(text)
	if err != nil || strings.Trim(text, "0123456789.") == "" {
		return start, end, errors.New(`must be a date such as 2026-03-17, "2026-03-17 14:30", yesterday or tuesday, ` +
			"or an age such as 90m, 2h or 7d")
	}
	return now.Add(-age), now.Add(-age), nil
}

// parseDay returns the start of a day. The name of a weekday means the latest such day before today.
func parseDay(upper string, now time.Time) (time.Time, bool) {
	today := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, now.Location())
	if back := slices.Index([]string{"TODAY", "YESTERDAY"}, upper); back >= 0 {
		return today.AddDate(0, 0, -back), true
	}
	for back := 1; back <= 7; back++ {
		day := today.AddDate(0, 0, -back)
		if strings.EqualFold(day.Weekday().String(), strings.TrimPrefix(upper, "LAST ")) {
			return day, true
		}
	}
	day, err := time.ParseInLocation(time.DateOnly, upper, now.Location())
	return day, err == nil
}
