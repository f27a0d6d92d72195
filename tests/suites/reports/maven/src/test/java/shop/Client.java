package shop;

import java.net.URL;

class Client {
    static int total(int count) throws Exception {
        try (var body = new URL(System.getenv("TARGET_URL") + "/total?quantity=" + count).openStream()) {
            return Integer.parseInt(new String(body.readAllBytes()));
        }
    }
}
