package bench

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
)

// The inner size of a panel, and the space around it.
const panelWidth, panelHeight, panelMargin = 330, 220, 60

// plotGrowth draws the medians of time and of memory against the number of clusters, side by side.
func plotGrowth(runs map[int]*campaigns) []byte {
	svg := &bytes.Buffer{}
	fmt.Fprintf(svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
`, 2*(panelWidth+2*panelMargin), panelHeight+2*panelMargin)
	panel(svg, 0, "A campaign's time, in seconds", runs, func(c *campaigns) float64 { return middle(c.seconds) })
	panel(svg, 1, "The server's peak memory, in MiB", runs, func(c *campaigns) float64 { return middle(c.peakMiB) })
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

// tickStep returns a round step that reaches most in five ticks or fewer.
func tickStep(most float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(most/5)))
	for _, factor := range []float64{1, 2, 5} {
		if 5*factor*unit >= most {
			return factor * unit
		}
	}
	return 10 * unit
}

func panel(svg *bytes.Buffer, column int, title string, runs map[int]*campaigns, figure func(*campaigns) float64) {
	sizes, most := slices.Sorted(maps.Keys(runs)), 0.0
	for _, run := range runs {
		most = max(most, figure(run))
	}
	widest, step := float64(slices.Max(sizes)), tickStep(most)
	top := math.Ceil(most/step) * step
	x := func(clusters float64) float64 { return clusters / widest * panelWidth }
	y := func(value float64) float64 { return (1 - value/top) * panelHeight }
	text := func(x, y float64, anchor, fill string, content any) {
		fmt.Fprintf(svg, `<text x="%.0f" y="%.0f" text-anchor="%s" fill="%s">%v</text>`+"\n", x, y, anchor, fill, content)
	}
	const ink, blue = "#333", "#1f5fbf"
	fmt.Fprintf(svg, `<g transform="translate(%d %d)">`+"\n", panelMargin+column*(panelWidth+2*panelMargin), panelMargin)
	text(0, -28, "start", ink, title)
	for value := 0.0; value <= top; value += step {
		fmt.Fprintf(svg, `<path d="M0 %.0fh%d" stroke="#ddd"/>`+"\n", y(value), panelWidth)
		text(-8, y(value)+4, "end", ink, value)
	}
	for clusters := 0.0; clusters <= widest; clusters += tickStep(widest) {
		text(x(clusters), panelHeight+18, "middle", ink, clusters)
	}
	text(panelWidth/2, panelHeight+40, "middle", ink, "Clusters")
	var points string
	for _, size := range sizes {
		px, py := x(float64(size)), y(figure(runs[size]))
		points += fmt.Sprintf("%.1f,%.1f ", px, py)
		fmt.Fprintf(svg, `<circle cx="%.1f" cy="%.1f" r="3.5" fill="%s"/>`+"\n", px, py, blue)
		text(px+4, py-9, "middle", blue, fmt.Sprintf("%.0f", figure(runs[size])))
	}
	fmt.Fprintf(svg, `<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`+"\n</g>\n", points, blue)
}
