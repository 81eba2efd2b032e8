package example;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.time.Instant;
import java.util.function.IntSupplier;
import org.apache.dubbo.config.ServiceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;

/** A stock Dubbo provider that refuses work for its first 10 s, and for 30 s after a request to /stall. */
class Provider {
    private volatile Instant readyAt = Instant.MAX;

    void run() throws IOException {
        var http = HttpServer.create(new InetSocketAddress(8080), 0);
        answer(http, "/ready", () -> isReady() ? 200 : 503);
        answer(http, "/stall", () -> {
            readyAt = Instant.now().plusSeconds(30);
            return 200;
        });
        var dubbo = DubboBootstrap.getInstance()
                .service(export(Stock.class, item -> work()))
                .service(export(Prices.class, item -> work()))
                .start();
        readyAt = Instant.now().plusSeconds(10);
        http.start();
        dubbo.await();
    }

    private boolean isReady() {
        return Instant.now().isAfter(readyAt);
    }

    private int work() {
        if (!isReady()) {
            throw new IllegalStateException("not ready");
        }
        return 1;
    }

    private static <T> ServiceConfig<T> export(Class<T> type, T implementation) {
        var service = new ServiceConfig<T>();
        service.setInterface(type);
        service.setRef(implementation);
        return service;
    }

    private static void answer(HttpServer http, String path, IntSupplier status) {
        http.createContext(path, exchange -> {
            try (exchange) {
                exchange.sendResponseHeaders(status.getAsInt(), -1);
            }
        });
    }
}
