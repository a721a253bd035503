package adminpage

import (
	"flag"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

var (
	pageURL = flag.String("page", "", "URL, on 127.0.0.1, of a page to take screenshots of")
	outDir  = flag.String("out", ".", "folder for the screenshots")
)

func TestScreenshots(t *testing.T) {
	if *pageURL == "" {
		t.Skip("needs -page")
	}
	u, err := url.Parse(*pageURL)
	require.NoError(t, err)
	p := openTab(t, startBrowser(t), *pageURL, "http://"+u.Host)
	save := func(name string, width, height int64) {
		p.do(chromedp.EmulateViewport(width, height))
		require.NoError(t, os.WriteFile(filepath.Join(*outDir, name+".png"), run(p, chromedp.CaptureScreenshot()), 0o644))
	}
	save("admin", 1200, 900)
	save("long", 1200, 2000)
	save("narrow", 360, 1500)
	p.setColorScheme("dark")
	eval[chromedp.Void](p, `document.querySelector("details")?.setAttribute("open", ""); document.querySelector("[data-key=hold]")?.click()`)
	save("dark", 1200, 900)
}
