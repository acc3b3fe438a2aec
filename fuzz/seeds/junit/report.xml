<?xml version="1.0" encoding="UTF-8"?>
<testsuites><testsuite name="shop" timestamp="2026-03-04T10:00:00Z"><properties><property name="region" value="eastus"/></properties>
<testcase name="pays &amp; ships" classname="cart" time="1.5"><failure message="no &#x41;"><![CDATA[trace]]></failure><system-out>out</system-out></testcase>
<testcase name="lists"><flakyFailure message="slow"/></testcase><!-- note --><testcase name="waits"><skipped/></testcase>
</testsuite></testsuites>
