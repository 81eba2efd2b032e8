package example;

import java.io.IOException;
import org.apache.dubbo.config.ReferenceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;

/** A stock Dubbo consumer of both interfaces. Retries are off, so that every failure counts. */
class Consumer {
    static void run() throws IOException {
        var stockReference = refer(Stock.class);
        var pricesReference = refer(Prices.class);
        DubboBootstrap.getInstance().reference(stockReference).reference(pricesReference).start();
        var stock = stockReference.get();
        var prices = pricesReference.get();

        var load = new Load();
        load.add(() -> stock.count("tea"), 25);
        load.add(() -> prices.cents("tea"), 25);
        load.serveCounts();
    }

    private static <T> ReferenceConfig<T> refer(Class<T> type) {
        var reference = new ReferenceConfig<T>();
        reference.setInterface(type);
        reference.setRetries(0);
        reference.setTimeout(5000);
        return reference;
    }
}
