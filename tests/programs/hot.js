function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

function serve() {
  fibonacci(24);
  setImmediate(serve);
}

serve();
console.log("ready");
