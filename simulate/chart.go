package simulate

import (
	"encoding/xml"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The layout of a chart, in pixels. A cell is a panel and the room for its labels.
const (
	headingHeight           = 62
	cellWidth, cellHeight   = 450, 222
	panelLeft, panelTop     = 66, 42
	panelWidth, panelHeight = 364, 140
	chartColumns            = 2
	chartSteps              = 100
)

// line is one curve of a panel.
type line struct {
	label, style string
	perSecond    [chartSteps]float64
}

// Chart returns an SVG picture of the results over time, with a panel for each: the
// requests that began, the calls that reached the server, and the requests served.
// Faults are shaded. The panels share their axes, so give it results from one world.
func Chart(results ...Result) string {
	var (
		b      strings.Builder
		length = time.Duration(chartSteps)
		top    float64
	)
	for _, r := range results {
		length = max(length, r.busyUntil())
	}
	panels := make([][]line, len(results))
	for i, r := range results {
		panels[i] = r.lines(length)
		// Cap the axis, or a flood of requests or calls would flatten the curve of those served.
		most := max(slices.Max(panels[i][0].perSecond[:]), slices.Max(panels[i][1].perSecond[:]))
		served := slices.Sorted(slices.Values(panels[i][2].perSecond[:]))
		top = max(top, served[chartSteps-1], min(most, 3*max(served[chartSteps*9/10], r.World.Rate())))
	}
	yStep, xStep := roundStep(max(top, 1)/4), roundStep(length.Seconds()/6)
	top = yStep * math.Ceil(max(top, 1)/yStep)

	width, height := chartColumns*cellWidth, headingHeight+(len(results)+chartColumns-1)/chartColumns*cellHeight
	// The background is white, so that the picture also reads on a dark page.
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="sans-serif" font-size="11" fill="#333">`+"\n"+`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n", width, height)
	for i, r := range results {
		if i == 0 {
			drawHeading(&b, r.World.Name, panels[0])
		}
		fmt.Fprintf(&b, `<g transform="translate(%d %d)">`+"\n", i%chartColumns*cellWidth+panelLeft, headingHeight+i/chartColumns*cellHeight+panelTop)
		r.drawLabels(&b, length)
		drawAxes(&b, length.Seconds(), xStep, top, yStep)
		for _, l := range panels[i] {
			l.draw(&b, top)
		}
		b.WriteString("</g>\n")
	}
	return b.String() + "</svg>\n"
}

func (r *Result) lines(length time.Duration) []line {
	lines := []line{
		{label: "requests", style: `stroke="#888" stroke-dasharray="3 3"`},
		{label: "calls to the server", style: `stroke="#d9730d"`},
		{label: "served", style: `stroke="#0b62c4" stroke-width="2"`},
	}
	count := func(l *line, at time.Duration) {
		if step := int(at.Seconds() / length.Seconds() * chartSteps); step < chartSteps {
			l.perSecond[step] += chartSteps / length.Seconds()
		}
	}
	for _, q := range r.requests {
		count(&lines[0], q.began)
		if q.served {
			count(&lines[2], q.ended)
		}
	}
	for _, c := range r.calls {
		count(&lines[1], c.at)
	}
	return lines
}

// roundStep returns the least of 1, 2 and 5 times a power of ten that is at least x.
func roundStep(x float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(x)))
	for _, m := range [...]float64{1, 2, 5} {
		if m*power >= x {
			return m * power
		}
	}
	return 10 * power
}

func drawHeading(b *strings.Builder, title string, lines []line) {
	drawText(b, panelLeft, 26, `font-size="16" font-weight="bold"`, title)
	for i, l := range lines {
		x := float64(panelLeft + i*150)
		fmt.Fprintf(b, `<path d="M%.0f 44h24" %s/>`+"\n", x, l.style)
		drawText(b, x+30, 48, "", l.label)
	}
}

// drawLabels names the panel and shades the faults.
func (r *Result) drawLabels(b *strings.Builder, length time.Duration) {
	note := fmt.Sprintf("served %s, %.3g calls per request", percent(r.ServedShare()), r.CallsPerRequest())
	if text := r.recoveryText(); text != "-" {
		note += ", recovery " + text
	}
	if from := r.World.MeasureFrom; from > 0 {
		note = "from " + from.String() + ": " + note
	}
	drawText(b, 0, -24, `font-size="13" font-weight="bold"`, r.Name)
	drawText(b, 0, -9, "", note)
	x := func(at time.Duration) float64 { return panelWidth * min(at, length).Seconds() / length.Seconds() }
	for i, f := range r.World.Faults {
		fmt.Fprintf(b, `<rect x="%.1f" width="%.1f" height="%d" fill="#c33" opacity="0.1"/>`+"\n", x(f.At), max(x(f.span().end())-x(f.At), 1), panelHeight)
		drawText(b, x(f.At)+3, float64(12+i%3*12), `fill="#a33"`, string(f.Kind))
	}
}

func drawAxes(b *strings.Builder, right, xStep, top, yStep float64) {
	const middle = `text-anchor="middle"`
	number := func(x float64) string { return strconv.FormatFloat(x, 'g', 6, 64) }
	for v := 0.0; v < top+yStep/2; v += yStep {
		y := panelHeight * (1 - v/top)
		fmt.Fprintf(b, `<path d="M0 %.1fh%d" stroke="#ddd"/>`+"\n", y, panelWidth)
		drawText(b, -6, y+4, `text-anchor="end"`, number(v))
	}
	for v := 0.0; v <= right; v += xStep {
		drawText(b, panelWidth*v/right, panelHeight+15, middle, number(v))
	}
	drawText(b, panelWidth/2, panelHeight+29, middle, "seconds")
	drawText(b, -panelHeight/2, -46, middle+` transform="rotate(-90)"`, "per second")
}

// draw nests l in its own SVG element, which clips it to the panel.
func (l *line) draw(b *strings.Builder, top float64) {
	points := make([]string, chartSteps)
	for i, v := range l.perSecond {
		points[i] = fmt.Sprintf("%.1f,%.1f", panelWidth*(float64(i)+0.5)/chartSteps, panelHeight*(1-v/top))
	}
	fmt.Fprintf(b, `<svg width="%d" height="%d"><polyline fill="none" stroke-linejoin="round" %s points="%s"/></svg>`+"\n",
		panelWidth, panelHeight+2, l.style, strings.Join(points, " "))
}

func drawText(b *strings.Builder, x, y float64, attributes, text string) {
	fmt.Fprintf(b, `<text x="%.1f" y="%.1f" %s>`, x, y, attributes)
	_ = xml.EscapeText(b, []byte(text)) // A strings.Builder returns no error.
	b.WriteString("</text>\n")
}
