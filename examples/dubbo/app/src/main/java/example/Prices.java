package example;

public interface Prices {
    int cents(String item);
}
