package main

import "fmt"

// It calls nothing, and so has no frame.
//
//go:noinline
func checksum(count int) (sum int) {
	for number := 0; number < count; number++ {
		sum ^= number * number
	}
	return sum
}

//go:noinline
func serve() int {
	return checksum(1000000) + 1
}

func main() {
	fmt.Println("ready")
	for serve() != 0 {
	}
}
