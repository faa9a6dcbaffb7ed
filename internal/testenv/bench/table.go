package main

import (
	"fmt"
	"slices"
	"strings"
)

// sample holds the observed values of one metric.
type sample []float64

func (s *sample) add(value float64) { *s = append(*s, value) }

func (s sample) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// format returns the median with its unit, followed by the range unless the minimum and maximum round to the same
// value.
func (s sample) format(decimals int, unit string) string {
	formatNumber := func(value float64) string { return fmt.Sprintf("%.*f", decimals, value) }
	text := strings.TrimSpace(formatNumber(s.median()) + " " + unit)
	if minimum, maximum := formatNumber(slices.Min(s)), formatNumber(slices.Max(s)); minimum != maximum {
		text += fmt.Sprintf(" (%s to %s)", minimum, maximum)
	}
	return text
}

func formatRatio(a, b sample) string {
	ratio := a.median() / b.median()
	if ratio < 0.1 {
		return fmt.Sprintf("%.3f", ratio)
	}
	return fmt.Sprintf("%.2f", ratio)
}

// table is a Markdown table.
type table struct{ rows [][]string }

func newTable(headings ...string) *table {
	return &table{rows: [][]string{headings, slices.Repeat([]string{"---"}, len(headings))}}
}

func (t *table) addRow(cells ...string) { t.rows = append(t.rows, cells) }

// newComparisonTable returns a table with the headings for [table.addComparisonRow], given one sample per layout.
func newComparisonTable(heading string, layouts []layout) *table {
	headings := []string{heading, layouts[0].title}
	for _, l := range layouts[1:] {
		headings = append(headings, l.title, "Ratio")
	}
	return newTable(headings...)
}

// addComparisonRow adds a row of samples. Each sample after the first is followed by its ratio to the first.
func (t *table) addComparisonRow(label string, decimals int, unit string, samples ...sample) {
	cells := []string{label, samples[0].format(decimals, unit)}
	for _, s := range samples[1:] {
		cells = append(cells, s.format(decimals, unit), formatRatio(s, samples[0]))
	}
	t.addRow(cells...)
}

func (t *table) String() string {
	var text strings.Builder
	for _, cells := range t.rows {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
	}
	return text.String()
}
