// Makes one request to itself through TLS, once the file that it has created is gone.
#include <arpa/inet.h>
#include <fcntl.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char SIGN[] = "/tmp/shop-c";

static SSL *over(int socket, SSL_CTX *context) {
    SSL *session = SSL_new(context);
    SSL_set_fd(session, socket);
    return session;
}

static int serve(int listener) {
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    SSL_CTX_use_certificate_file(context, "/opt/tls.crt", SSL_FILETYPE_PEM);
    SSL_CTX_use_PrivateKey_file(context, "/opt/tls.key", SSL_FILETYPE_PEM);
    SSL *session = over(accept(listener, NULL, NULL), context);
    char request[256], response[] = "HTTP/1.1 418 Teapot\r\nContent-Length: 2\r\n\r\nno";
    return SSL_accept(session) != 1 || SSL_read(session, request, sizeof request) <= 0 ||
           SSL_write(session, response, strlen(response)) <= 0;
}

int main(void) {
    struct sockaddr_in address = {AF_INET, htons(8444), {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1)) return 1;
    close(creat(SIGN, 0600));
    while (access(SIGN, F_OK) == 0) usleep(50000);
    if (fork() == 0) return serve(listener);
    if (connect(client, (struct sockaddr *)&address, sizeof address)) return 1;
    SSL *session = over(client, SSL_CTX_new(TLS_client_method()));
    char request[] = "GET /cart/17 HTTP/1.1\r\nHost: shop\r\n\r\n", response[256];
    return SSL_connect(session) != 1 || SSL_write(session, request, strlen(request)) <= 0 ||
           SSL_read(session, response, sizeof response) <= 0 || wait(NULL) < 0;
}
