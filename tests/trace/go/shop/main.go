package main

import (
	"fmt"
	"os"

	"example.com/shop/v2/fees"
)

func main() {
	for { // mark:start
		var name string
		fmt.Scanln(&name)
		if name == "exit" {
			os.Exit(1) // mark:exit
		}
		fees.Of(name)
		fmt.Println()
	}
}
