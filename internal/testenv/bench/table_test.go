package main

import "testing"

func TestTable_ComparisonRows(t *testing.T) {
	table := newComparisonTable("Measure", []layout{{title: "Old"}, {title: "New"}, {title: "Newer"}})
	table.addComparisonRow("Time", 1, "s", sample{9, 1, 4}, sample{3, 1, 10, 0.5}, sample{1})
	table.addComparisonRow("Writes", 0, "", sample{8}, sample{2, 2.2, 1.9}, sample{1})
	const expected = `| Measure | Old | New | Ratio | Newer | Ratio |
| --- | --- | --- | --- | --- | --- |
| Time | 4.0 s (1.0 to 9.0) | 2.0 s (0.5 to 10.0) | 0.50 | 1.0 s | 0.25 |
| Writes | 8 | 2 | 0.25 | 1 | 0.12 |
`
	if got := table.String(); got != expected {
		t.Errorf("got:\n%sexpected:\n%s", got, expected)
	}
}
