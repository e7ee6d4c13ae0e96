// Package human formats numbers, money, sizes and lengths of time for people to read.
package human

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/trimtab-autoscaler/trimtab/internal/kube/quantity"
)

// Sprintf is fmt.Sprintf with commas between thousands.
func Sprintf(format string, args ...any) string {
	return message.NewPrinter(language.English).Sprintf(format, args...)
}

// USD is the currency of the default prices, and of any others for which none is configured.
const USD = "USD"

// Symbol gives what stands before an amount in a currency: "$" for US dollars or no code, and otherwise the code and a space.
func Symbol(currency string) string {
	if currency == "" || currency == USD {
		return "$"
	}
	return currency + " "
}

// Money gives an amount after its currency's symbol.
func Money(symbol string, amount float64) string {
	switch {
	case amount < 0:
		return "-" + Money(symbol, -amount)
	case amount >= 100:
		return Sprintf("%s%.0f", symbol, amount)
	case amount > 0 && amount < 0.1:
		return symbol + strconv.FormatFloat(amount, 'f', 3, 64)
	}
	return Sprintf("%s%.2f", symbol, amount)
}

// Number gives about three significant digits.
func Number(value float64) string {
	if value >= 100 {
		return Sprintf("%.0f", value)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// CPU gives millicores below one core, as in "60m", and otherwise cores.
func CPU(cores float64) string {
	switch text := Number(cores); {
	case text == "1":
		return "1 core"
	case cores < 1:
		return Number(cores*1000) + "m"
	default:
		return text + " cores"
	}
}

// Bytes gives an amount of memory.
func Bytes(bytes float64) string {
	if bytes >= quantity.GiB {
		return Number(bytes/quantity.GiB) + " GiB"
	}
	return Number(bytes/quantity.MiB) + " MiB"
}

// Duration gives a length of time in the unit that suits it.
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return Number(d.Seconds()*1000) + " ms"
	case d < 2*time.Minute:
		return Number(d.Seconds()) + " s"
	case d < 2*time.Hour:
		return Number(d.Minutes()) + " min"
	case d < 48*time.Hour:
		return Number(d.Hours()) + " h"
	}
	return Number(d.Hours()/24) + " days"
}

// Compliance rounds down, so that a miss never prints as the target.
func Compliance(share float64) string {
	return fmt.Sprintf("%.2f%%", math.Floor(share*1e4+1e-6)/100)
}

// WholePercent gives a share, where 1 is 100%.
func WholePercent(share float64) string { return Sprintf("%.0f%%", share*100) }

// Count gives "1 pod" or "2 pods".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Sprintf("%d %s", n, noun)
}

// Age gives the time from then to now as kubectl does, and 0s for a time in the future.
func Age(then, now time.Time) string { return duration.HumanDuration(max(0, now.Sub(then))) }

// FirstFew keeps at most limit items, and in place of the others adds their number, formatted by rest.
func FirstFew(items []string, limit int, rest string) []string {
	if len(items) <= limit {
		return items
	}
	return append(items[:limit:limit], fmt.Sprintf(rest, len(items)-limit))
}
