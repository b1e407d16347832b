// The server of shop.go. Node drives OpenSSL through memory, and does the socket's calls itself.
const { readFileSync } = require("fs");

function answer(request, response) {
  const [, folder, code] = request.url.split("/");
  const end = () => {
    response.statusCode = folder === "slow" ? 200 : Number(code);
    response.write("sec");
    response.end("ret");
  };
  request.resume().on("end", () => (folder === "slow" ? setTimeout(end, 2000) : end()));
}

require("http").createServer({ keepAliveTimeout: 0 }, answer).listen(8080);
const keys = { cert: readFileSync("/opt/tls.crt"), key: readFileSync("/opt/tls.key") };
require("http2").createSecureServer({ ...keys, allowHTTP1: true }, answer).listen(8443);
