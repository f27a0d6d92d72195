package shop;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import org.junit.Ignore;
import org.junit.Test;

public class OrdersTest {
    @Test
    public void smallOnesCostFive() throws Exception {
        assertEquals(5, Client.total(1));
    }

    @Test
    public void largeOnesAreCharged() throws Exception {
        assertTrue(Client.total(2) > 2);
    }

    @Ignore("not yet")
    @Test
    public void canBeReturned() {}
}
