// Package jsontoken changes values in JSON text before a decoder sees them.
package jsontoken

// Rewrite passes each token to replace, which returns nil to keep it. A token is a string with its quotes, a word
// such as 1.5e3 or NaN, or else one byte, so the text need not be valid. If nothing changes, nothing is copied.
func Rewrite(text []byte, replace func(token []byte) []byte) []byte {
	var out []byte
	copied := 0
	for start := 0; start < len(text); {
		end := endOfToken(text, start)
		if replacement := replace(text[start:end]); replacement != nil {
			if out == nil {
				out = make([]byte, 0, len(text)+len(text)/8)
			}
			out, copied = append(append(out, text[copied:start]...), replacement...), end
		}
		start = end
	}
	if copied == 0 {
		return text
	}
	return append(out, text[copied:]...)
}

func endOfToken(text []byte, start int) int {
	end := start + 1
	if text[start] == '"' {
		for ; end < len(text) && text[end] != '"'; end++ {
			if text[end] == '\\' {
				end++
			}
		}
		return min(end+1, len(text))
	}
	for end < len(text) && inWord(text[start]) && inWord(text[end]) {
		end++
	}
	return end
}

func inWord(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '.' || c == '-' || c == '+'
}
