package optimizer

// Price is what requests cost an hour.
type Price struct {
	CPUHour float64 `json:"cpuHour,omitempty"`
	GiBHour float64 `json:"gibHour,omitempty"`
}

// DefaultPrice is in US dollars, and close to on-demand general-purpose nodes at the large clouds.
func DefaultPrice() Price {
	return Price{CPUHour: 0.0336, GiBHour: 0.0045}
}

// NodeType is one kind of node.
type NodeType struct{}
