// Calls one function from 50 goroutines at once. Each call grows its stack, and sleeps.
package main

import (
	"fmt"
	"sync"
	"time"
)

//go:noinline
func descend(depth int) int {
	var room [256]byte
	if depth == 0 {
		time.Sleep(100 * time.Millisecond)
		return 0
	}
	return descend(depth-1) + int(room[depth])
}

//go:noinline
func greet(name string, number int) int {
	if name == "" {
		return 0
	}
	return descend(200) + 2*number
}

func main() {
	var all sync.WaitGroup
	for number := range 50 {
		all.Go(func() { greet(fmt.Sprint("guest-", number), number) })
	}
	all.Wait()
}
