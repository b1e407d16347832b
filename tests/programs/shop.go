// A server and clients for the tests of requests. Each server in this folder answers /status/CODE/ID with that status, and
// /slow/ID after a delay.
//
//	shop serve
//	shop ask http|https|h2 HOST:PORT
//	shop range HOST:PORT
//
// A client makes 1,000 requests at once, and prints how many got each status, by route.
package main

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

const requests = 1000
const delay = 2 * time.Second

func main() {
	switch os.Args[1] {
	case "serve":
		serve()
	case "ask":
		ask(os.Args[2], os.Args[3])
	case "range":
		readKeys(os.Args[2])
	}
}

func serve() {
	http.HandleFunc("/status/", func(response http.ResponseWriter, request *http.Request) {
		code, _ := strconv.Atoi(strings.Split(request.URL.Path, "/")[2])
		io.Copy(io.Discard, request.Body)
		response.WriteHeader(code)
		// A few are longer than a record of TLS.
		repeats := 10
		if strings.HasSuffix(request.URL.Path, "99") {
			repeats = 9000
		}
		response.Write(bytes.Repeat([]byte("secret "), repeats))
	})
	http.HandleFunc("/slow/", func(http.ResponseWriter, *http.Request) { time.Sleep(delay) })
	go func() { log.Fatal(http.ListenAndServe(":8080", nil)) }()
	log.Fatal(http.ListenAndServeTLS(":8443", "/opt/tls.crt", "/opt/tls.key", nil))
}

// The requests share a few connections, since a handshake is slow under emulation.
func newClient(isHTTP2 bool) *http.Client {
	return &http.Client{Transport: &http.Transport{
		TLSClientConfig:     &tls.Config{InsecureSkipVerify: true},
		ForceAttemptHTTP2:   isHTTP2,
		MaxConnsPerHost:     25,
		MaxIdleConnsPerHost: 25,
	}}
}

func tally(call func(number int) (route string, status string)) {
	var lock sync.Mutex
	var all sync.WaitGroup
	counts := map[string]int{}
	for number := range requests {
		all.Go(func() {
			route, status := call(number)
			lock.Lock()
			defer lock.Unlock()
			counts[route+" "+status]++
		})
	}
	all.Wait()
	json.NewEncoder(os.Stdout).Encode(counts)
}

func send(client *http.Client, request *http.Request) *http.Response {
	response, err := client.Do(request)
	if err != nil {
		log.Fatal(err)
	}
	io.Copy(io.Discard, response.Body)
	response.Body.Close()
	return response
}

func ask(kind string, server string) {
	client, scheme := newClient(kind == "h2"), strings.Replace(kind, "h2", "https", 1)
	tally(func(number int) (string, string) {
		folder, method, body := "/status/200/", "GET", ""
		switch {
		case number%200 == 0:
			folder = "/slow/"
		case number%7 == 0:
			folder = "/status/404/"
		case number%11 == 0:
			folder, method, body = "/status/503/", "POST", "secret"
		}
		url := fmt.Sprintf("%s://%s%s%d?key=secret", scheme, server, folder, number)
		request, _ := http.NewRequest(method, url, strings.NewReader(body))
		request.Header.Set("Authorization", "secret")
		request.Header.Set("Traceparent", fmt.Sprintf("00-%032x-00f067aa0ba902b7-01", number+1))
		return folder[:strings.Index(folder[1:], "/")+1], strconv.Itoa(send(client, request).StatusCode)
	})
}

// Calls etcd's Range. It refuses an empty key.
func readKeys(server string) {
	const route = "/etcdserverpb.KV/Range"
	client := newClient(true)
	tally(func(number int) (string, string) {
		message := "\x00\x00\x00\x00\x08\x0a\x06secret"
		if number%7 == 0 {
			message = "\x00\x00\x00\x00\x00"
		}
		request, _ := http.NewRequest("POST", "https://"+server+route, strings.NewReader(message))
		request.Header.Set("Content-Type", "application/grpc")
		response := send(client, request)
		return "/etcdserverpb.KV", response.Header.Get("Grpc-Status") + response.Trailer.Get("Grpc-Status")
	})
}
