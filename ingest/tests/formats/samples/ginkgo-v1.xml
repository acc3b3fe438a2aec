<?xml version="1.0" encoding="UTF-8"?>
  <testsuite name="Shop Suite" tests="5" failures="4" errors="0" time="0.022">
      <testcase name="Cart adds an item" classname="Shop Suite" time="0.020316496"></testcase>
      <testcase name="Cart checks out" classname="Shop Suite" time="0.000562675">
          <failure type="Failure">shop/shop_test.go:16&#xA;Timed out after 30.001s.&#xA;no receipt&#xA;shop/shop_test.go:16</failure>
          <system-out>STEP: Waiting for the payment&#xA;</system-out>
      </testcase>
      <testcase name="Cart recovers" classname="Shop Suite" time="0.000253927">
          <failure type="Failure">shop/shop_test.go:18&#xA;first try&#xA;shop/shop_test.go:20</failure>
      </testcase>
      <testcase name="Cart is skipped" classname="Shop Suite" time="0.000311163">
          <skipped>shop/shop_test.go:23&#xA;no coupons&#xA;shop/shop_test.go:23</skipped>
      </testcase>
      <testcase name="Cart is pending" classname="Shop Suite" time="0">
          <skipped></skipped>
      </testcase>
      <testcase name="Cart panics" classname="Shop Suite" time="0.000156334">
          <failure type="Panic">shop/shop_test.go:25&#xA;Test Panicked&#xA;shop/shop_test.go:25&#xA;&#xA;Panic: boom&#xA;&#xA;Full stack:&#xA;shop.glob..func2.6()&#xA;&#x9;shop/shop_test.go:25 +0x27&#xA;shop.TestShop(0x0?)&#xA;&#x9;shop/shop_test.go:10 +0x2f&#xA;testing.tRunner(0xc000164340, 0x773308)&#xA;&#x9;testing/testing.go:1446 +0x10b&#xA;created by testing.(*T).Run&#xA;&#x9;testing/testing.go:1493 +0x35f</failure>
      </testcase>
      <testcase name="Cart when empty says so" classname="Shop Suite" time="0.000290565">
          <failure type="Failure">shop/shop_test.go:27&#xA;no database&#xA;shop/shop_test.go:27</failure>
      </testcase>
  </testsuite>