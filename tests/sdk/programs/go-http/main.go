package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	_ "warpbox/function"
)

func init() {
	http.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Write(body)
	})
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Seen", r.Header.Get("X-COLOUR"))
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, r.Method, " ", r.URL.RequestURI())
		if strings.Contains(r.URL.Path, "flush") {
			w.(http.Flusher).Flush()
		}
		if strings.Contains(r.URL.Path, "fail") {
			panic("on purpose")
		}
	})
}

func main() {}
