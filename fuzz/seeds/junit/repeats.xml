<testsuite name="s">
<testcase name="a" time="1"/><testcase name="a" time="2.5"/>
<testcase name="b" time="0"><skipped/></testcase><testcase name="b" time="1"><skipped/></testcase>
<testcase name="c"></testcase><testcase name="c" time="3"></testcase>
</testsuite>
