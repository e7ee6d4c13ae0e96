package trace

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// sniffRows is how many rows decide a table's layout.
const sniffRows = 100

var (
	separatorLine = regexp.MustCompile(`(?i)^\s*"?sep=(.)"?[,;\t]*\n`)
	timeName      = regexp.MustCompile(`(?i)time|date|epoch|zeit|datum|fecha|^(ts|ds|t)$`)
)

type row struct {
	line  int
	cells []string
}

func (r row) cell(column int) string {
	if column < 0 || column >= len(r.cells) {
		return ""
	}
	return r.cells[column]
}

// table is a file's data rows, without titles, header, comments and totals.
type table struct {
	separator rune
	header    row
	rows      []row
	// timeColumn is -1 if there is none. clockColumn holds the time of day where the date stands alone, or is -1.
	timeColumn, clockColumn int
	// serial says that times are a spreadsheet's day counts.
	serial bool
	// localTimes says that the times were read in the zone that the user named.
	localTimes bool
}

func (t *table) timeCell(r row) string {
	return strings.TrimSpace(r.cell(t.timeColumn) + " " + r.cell(t.clockColumn))
}

func (t *table) stamp(r row) (stamp, bool) {
	if t.serial {
		return parseSerial(t.timeCell(r))
	}
	return parseStamp(t.timeCell(r))
}

func (t *table) isTime(column int) bool { return column == t.timeColumn || column == t.clockColumn }

// splitRows returns up to limit rows that are neither blank nor comments; all of them if limit is 0.
func splitRows(text string, separator rune, limit int) ([]row, error) {
	records := csv.NewReader(strings.NewReader(text))
	records.Comma, records.FieldsPerRecord, records.LazyQuotes = separator, -1, true
	records.TrimLeadingSpace = separator != '\t'
	if separator == ' ' {
		records.Comma = '\t'
	}
	var rows []row
	for limit == 0 || len(rows) < limit {
		cells, err := records.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, &Error{Cause: "the file is not CSV: " + err.Error(), Fix: "export it again"}
		}
		line, _ := records.FieldPos(0)
		if m := spacedCells(cells, separator); m != nil {
			cells = m
		}
		for i, cell := range cells {
			cells[i] = cleanCell(cell)
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		if len(cells) > MaxSeries+1 {
			return nil, errTooManySeries
		}
		if len(cells) > 0 && !isComment(cells) {
			rows = append(rows, row{line, cells})
		}
	}
	return rows, nil
}

// spacedCells parts a line at its last run of spaces, since a time may hold spaces of its own.
func spacedCells(cells []string, separator rune) []string {
	if separator != ' ' || len(cells) != 1 {
		return nil
	}
	line := strings.TrimSpace(cells[0])
	if gap := strings.LastIndexByte(line, ' '); gap > 0 {
		return []string{line[:gap], line[gap+1:]}
	}
	return nil
}

// isComment is false for a header whose first column, "#", numbers the rows.
func isComment(cells []string) bool {
	return strings.HasPrefix(cells[0], "#") && (cells[0] != "#" || len(cells) == 1)
}

// cleanCell removes spaces, and the marks with which spreadsheets keep a cell as text.
func cleanCell(cell string) string {
	cell = strings.TrimSpace(cell)
	if strings.HasPrefix(cell, `="`) {
		cell = cell[1:]
	}
	if len(cell) >= 2 && cell[0] == '"' && cell[len(cell)-1] == '"' {
		cell = cell[1 : len(cell)-1]
	}
	return strings.TrimSpace(strings.Trim(cell, "'"))
}

// findTimeColumn sets the table's time column and returns how many of the rows have a time there.
// Only a column's name tells a large figure from a count since 1970, so a named column wins.
func (t *table) findTimeColumn(rows []row) int {
	width := 0
	for _, r := range rows {
		width = max(width, len(r.cells))
	}
	t.timeColumn, t.clockColumn = -1, -1
	best, bestScore := 0, 0
	for column := range width {
		named := slices.ContainsFunc(rows, func(r row) bool { return timeName.MatchString(r.cell(column)) })
		for _, candidate := range []table{
			{timeColumn: column, clockColumn: column + 1},
			{timeColumn: column, clockColumn: -1},
			{timeColumn: column, clockColumn: -1, serial: true},
		} {
			count, written := 0, 0
			for _, r := range rows {
				if candidate.clockColumn >= 0 && !clockAlone.MatchString(r.cell(column+1)) || candidate.serial && !named {
					continue
				}
				if _, ok := candidate.stamp(r); ok && len(r.cells) > 1 {
					count++
					if !isNumber(r.cell(column)) {
						written++
					}
				}
			}
			score := count + written
			if named {
				score *= 3
			}
			if score > bestScore {
				best, bestScore = count, score
				t.timeColumn, t.clockColumn, t.serial = column, candidate.clockColumn, candidate.serial
			}
		}
	}
	return best
}

// sniff picks the separator under which the most rows have a time and something beside it.
func (r *reader) sniff(text string, separators []rune) (*table, error) {
	best, bestCount := &table{separator: separators[0], timeColumn: -1, clockColumn: -1}, 0
	for _, separator := range separators {
		rows, err := splitRows(text, separator, sniffRows)
		if err != nil {
			return nil, err
		}
		t := &table{separator: separator}
		if count := t.findTimeColumn(rows); count > bestCount {
			best, bestCount = t, count
		}
	}
	if bestCount > 0 {
		return best, nil
	}
	if r.Step == 0 {
		return nil, noTimesError(text)
	}
	// With no times to go by, a comma separates cells only if a header shows it.
	first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	for _, separator := range separators {
		if separator != ' ' && strings.ContainsRune(first, separator) && !isNumber(first) {
			best.separator = separator
			break
		}
	}
	return best, nil
}

func noTimesError(text string) error {
	err := &Error{
		Cause: "no line has a date and time with a value beside it",
		Fix:   "write lines like 2026-01-05 09:00:00,120.5, or give the time between rows with --trace-step",
	}
	number := 0
	for line := range strings.Lines(text) {
		if number++; strings.ContainsAny(line, "0123456789") {
			err.Line, err.Cause = number, quote(strings.TrimSpace(line))+" is not a date and time with a value beside it"
			break
		}
	}
	return err
}

func (r *reader) parseTable(text string) (*table, error) {
	separators := []rune{'\t', ';', '|', ',', ' '}
	if m := separatorLine.FindStringSubmatch(text); m != nil {
		// The line feeds stay, so that line numbers hold.
		separators, text = []rune(m[1]), strings.Repeat("\n", strings.Count(m[0], "\n"))+text[len(m[0]):]
	}
	t, err := r.sniff(text, separators)
	if err != nil {
		return nil, err
	}
	rows, err := splitRows(text, t.separator, 0)
	if err != nil {
		return nil, err
	}
	rows = t.dropHeader(rows)
	for len(rows) > 0 && t.isFooter(rows[len(rows)-1]) {
		last := rows[len(rows)-1]
		r.notef("Line %d, %s, has no time and is left out.", last.line, quote(strings.Join(last.cells, " ")))
		rows = rows[:len(rows)-1]
	}
	// Exports that were joined end to end repeat their header.
	t.rows = slices.DeleteFunc(rows, func(r row) bool { return slices.Equal(r.cells, t.header.cells) })
	if len(t.rows) == 0 {
		return nil, &Error{Cause: "the file has no rows of data", Fix: "export a range of time that has some"}
	}
	return t, t.checkWidths()
}

// dropHeader finds the header among the rows above the data, and returns the data.
func (t *table) dropHeader(rows []row) []row {
	first := slices.IndexFunc(rows, t.looksLikeData)
	if first < 0 {
		return nil
	}
	// A title such as "Days,7" looks like data, but the header comes after it.
	for i := first + 1; i < min(len(rows), sniffRows); i++ {
		if _, ok := t.stamp(rows[i-1]); ok && t.looksLikeData(rows[i-1]) {
			break
		}
		if t.namesTime(rows[i]) && !t.looksLikeData(rows[i]) {
			first = i + 1
		}
	}
	for _, r := range rows[:first] {
		isRule := strings.Trim(strings.Join(r.cells, ""), "-=:+ ") == ""
		if !isRule && (t.namesTime(r) || !t.namesTime(t.header) && (len(r.cells) > 1 || t.timeColumn < 0)) {
			t.header = r
		}
	}
	return rows[first:]
}

func (t *table) namesTime(r row) bool {
	return len(r.cells) > 1 && timeName.MatchString(r.cell(t.timeColumn))
}

// looksLikeData is also true for a row whose time or value is damaged, so that it is reported.
func (t *table) looksLikeData(r row) bool {
	if t.timeColumn < 0 {
		return slices.ContainsFunc(r.cells, isNumber)
	}
	if _, ok := t.stamp(r); ok {
		return t.timeColumn == 0 && len(r.cells) > 1 || t.hasValue(r)
	}
	return !t.namesTime(r) && t.hasValue(r) && (len(t.timeCell(r)) > 0 && t.timeCell(r)[0] >= '0' && t.timeCell(r)[0] <= '9')
}

func (t *table) hasValue(r row) bool {
	for column, cell := range r.cells {
		if !t.isTime(column) && isNumber(cell) {
			return true
		}
	}
	return false
}

// isFooter is true for a total or a remark under the data.
func (t *table) isFooter(r row) bool {
	cell := t.timeCell(r)
	if _, ok := t.stamp(r); ok || t.timeColumn < 0 {
		return false
	}
	return cell == "" || (cell[0] < '0' || cell[0] > '9') && (len(r.cells) == 1 || !strings.ContainsAny(cell, "0123456789"))
}

// checkWidths catches a separator inside an unquoted number, which would shift or cut the value.
func (t *table) checkWidths() error {
	if t.header.line == 0 {
		return nil
	}
	for _, r := range t.rows {
		if len(r.cells) > len(t.header.cells) {
			return &Error{
				Line:  r.line,
				Cause: fmt.Sprintf("the row has %d cells, but the header on line %d has %d", len(r.cells), t.header.line, len(t.header.cells)),
				Fix:   "put quotes round a number that holds a comma, or name every column",
			}
		}
	}
	return nil
}
