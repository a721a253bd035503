// Package adminpage tests the page of package admin in Chromium. It is in this module so that
// programs do not depend on a browser driver.
//
// The tests skip if chromium is not on PATH, unless HOLDFAST_REQUIRE_SERVERS is 1. To take
// screenshots of a running page, such as that of make service:
//
//	go test ./adminpage -run Screenshots -page http://127.0.0.1:9464/debug/holdfast -out FOLDER
package adminpage
