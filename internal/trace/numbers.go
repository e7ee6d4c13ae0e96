package trace

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// maxCellBytes is longer than any time or number, and spares the patterns long text.
const maxCellBytes = 100

var (
	numberAndUnit = regexp.MustCompile(`^([+-]?(?:\d(?:[\d.,'’_ ]*\d)?[.,]?|[.,]\d+)(?:[eE][+-]?\d+)?) *(\D*)$`)
	// Grafana writes 1200 as "1.2K req/s" or, in its short format, "1.20 K"; and millions as "M" or "Mil".
	rateUnit     = regexp.MustCompile(`^(?:(K|k|Mil|M|Bil)\b ?|([Kk]))?(?i:([a-z]*) ?(?:/|per ) ?([a-z]+)|(rps|qps|tps|ops|rpm|qpm|opm|reqs?|requests?|cores?))?$`)
	periodInName = regexp.MustCompile(`(?i)(?:(?:/|per)[ _]?(min|minute|m|hour|hr|h)|(?:^|[^a-z])[rq]p(m))(?:$|[^a-z])`)
	byteUnit     = regexp.MustCompile(`^([kKMGT]i?)?[Bb](its?|ytes)?$`)

	withPoint = regexp.MustCompile(`^[+-]?(\d*|[1-9]\d{0,2}([,'’_ ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?([eE][+-]?\d+)?$`)
	withComma = regexp.MustCompile(`^[+-]?(\d*|[1-9]\d{0,2}([.'’_ ]\d{3})+)(,\d*)?([eE][+-]?\d+)?$`)

	fromPoint = strings.NewReplacer(",", "", "'", "", "’", "", "_", "", " ", "")
	fromComma = strings.NewReplacer(".", "", "'", "", "’", "", "_", "", " ", "", ",", ".")

	multiples = map[string]float64{"": 1, "K": 1e3, "k": 1e3, "M": 1e6, "Mil": 1e6, "Bil": 1e9}
	periods   = map[string]time.Duration{
		"s": time.Second, "sec": time.Second, "second": time.Second, "rps": time.Second, "qps": time.Second, "tps": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute, "rpm": time.Minute, "qpm": time.Minute, "opm": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
	}
)

// isMissing says whether a cell is one of the ways in which tools write "no sample".
func isMissing(cell string) bool {
	switch strings.ToLower(cell) {
	case "", "-", "–", "—", "--", "nan", "null", "nil", "none", "undefined", "na", "n/a", "#n/a", `\n`, "no data",
		"inf", "+inf", "-inf", "infinity", "∞":
		return true
	}
	return false
}

// splitNumber parts "1.2K req/s" into its digits and the rest.
func splitNumber(cell string) (digits, unit string, ok bool) {
	if len(cell) > maxCellBytes {
		return "", "", false
	}
	if cell != "" && strings.Trim(cell, "0123456789.") == "" && strings.Count(cell, ".") <= 1 && cell != "." {
		return cell, "", true
	}
	m := numberAndUnit.FindStringSubmatch(strings.Replace(cell, "−", "-", 1))
	if m == nil {
		return "", "", false
	}
	return m[1], m[2], true
}

func isNumber(cell string) bool {
	_, _, ok := splitNumber(cell)
	return ok
}

// parseUnit returns a unit's multiple, and its period if it names one.
func parseUnit(unit string) (multiple float64, per time.Duration, ok bool) {
	if unit == "" {
		return 1, 0, true
	}
	m := rateUnit.FindStringSubmatch(unit)
	if m == nil || byteUnit.MatchString(m[3]) {
		return 0, 0, false
	}
	// "mreq/s" and "Mreq/s" carry a prefix that is not understood.
	if noun := strings.ToLower(m[3]); strings.HasPrefix(noun, "m") && !strings.HasPrefix(noun, "msg") && !strings.HasPrefix(noun, "message") {
		return 0, 0, false
	}
	per, known := periods[strings.ToLower(m[4]+m[5])]
	return multiples[m[1]+m[2]], per, known || m[4] == ""
}

// decimalMark finds the mark that every number in the columns agrees with.
func (r *reader) decimalMark(t *table, columns []int) (Decimal, error) {
	if r.Decimal != "" {
		return r.Decimal, nil
	}
	var doubt *Error
	doubtHasComma := false
	for _, row := range t.rows {
		for _, column := range columns {
			digits, _, ok := splitNumber(row.cell(column))
			if !ok || !strings.ContainsAny(digits, ".,") {
				continue
			}
			switch point, comma := withPoint.MatchString(digits), withComma.MatchString(digits); {
			case point && !comma:
				return DecimalPoint, nil
			case comma && !point:
				return DecimalComma, nil
			case point && doubt == nil:
				doubt = &Error{
					Line:  row.line,
					Cause: fmt.Sprintf("the mark in %s may start a fraction or group thousands", quote(digits)),
					Fix:   "say which mark starts a fraction with --trace-decimal point or comma",
				}
				doubtHasComma = strings.Contains(digits, ",")
			}
		}
	}
	// Where the comma is the decimal mark, it does not separate cells.
	if doubt != nil && (doubtHasComma || t.separator != ',') {
		return "", doubt
	}
	return DecimalPoint, nil
}

// valueParser turns one column's cells into figures a second.
type valueParser struct {
	mark Decimal
	// forced overrides the period that a cell names; fallback serves where it names none.
	forced, fallback time.Duration
}

func (r *reader) newValueParser(name string, mark Decimal) valueParser {
	p := valueParser{mark: mark, forced: r.Per, fallback: time.Second}
	// In a query or a label, "/m" is a division or a path.
	if m := periodInName.FindStringSubmatch(name); m != nil && r.Per == 0 && !strings.ContainsAny(name, `{"=`) {
		p.fallback = periods[strings.ToLower(m[1]+m[2])]
		r.notef("Going by its name, %s counts per %s; --trace-per overrides that.", quote(name), map[time.Duration]string{time.Minute: "minute", time.Hour: "hour"}[p.fallback])
	}
	return p
}

func (p valueParser) parse(cell string, line int) (float64, error) {
	if isMissing(cell) {
		return math.NaN(), nil
	}
	digits, unit, ok := splitNumber(cell)
	if !ok {
		return 0, &Error{Line: line, Cause: quote(cell) + " is not a number", Fix: "correct it, or leave the cell empty to mark a gap"}
	}
	multiple, per, ok := parseUnit(unit)
	if !ok {
		return 0, &Error{Line: line, Cause: quote(cell) + " is not in a unit of request rate", Fix: `export requests a second; in Grafana, turn off "Formatted data"`}
	}
	form, plain := withPoint, fromPoint
	if p.mark == DecimalComma {
		form, plain = withComma, fromComma
	}
	value, err := strconv.ParseFloat(plain.Replace(digits), 64)
	if err != nil || !form.MatchString(digits) {
		return 0, &Error{Line: line, Cause: fmt.Sprintf("%s is not a number with a decimal %s", quote(cell), p.mark), Fix: "write all numbers the same way"}
	}
	if p.forced > 0 {
		per = p.forced
	} else if per == 0 {
		per = p.fallback
	}
	return value * multiple / per.Seconds(), nil
}
