// Command which prints the path of a program that the tests need, and installs it first if need be.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/revisor-k8s/revisor/test/tools"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: which PROGRAM")
	}
	path, err := tools.Find(context.Background(), os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(path)
}
